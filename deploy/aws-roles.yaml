# The instance profiles that cluster.yaml names. Ray's own gives workers no access to S3.
Parameters:
  Bucket: {Type: String}
  Cluster: {Type: String, Default: blursweep} # cluster.yaml's `cluster_name`
Resources:
  BucketAccess:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action:
              - s3:ListBucket
              - s3:GetBucketLocation
              - s3:GetObject
              - s3:PutObject
              - s3:DeleteObject
              - s3:AbortMultipartUpload
            Resource:
              - {"Fn::Sub": "arn:aws:s3:::${Bucket}"}
              - {"Fn::Sub": "arn:aws:s3:::${Bucket}/*"}
  WorkerRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Action: "sts:AssumeRole", Principal: {Service: ec2.amazonaws.com}}
      ManagedPolicyArns: [{Ref: BucketAccess}]
  HeadRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Action: "sts:AssumeRole", Principal: {Service: ec2.amazonaws.com}}
      ManagedPolicyArns: [{Ref: BucketAccess}]
      Policies:
        - PolicyName: start-workers
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - {Effect: Allow, Action: "iam:PassRole", Resource: {"Fn::GetAtt": [WorkerRole, Arn]}}
              - {Effect: Allow, Action: "ec2:Describe*", Resource: "*"}
              # Ray tags each instance with its cluster's name as it starts it.
              - Effect: Allow
                Action: ec2:RunInstances
                Resource: "arn:aws:ec2:*:*:instance/*"
                Condition: {StringEquals: {"aws:RequestTag/ray-cluster-name": {Ref: Cluster}}}
              - Effect: Allow # the image, disk, network and key that such an instance uses
                Action: ec2:RunInstances
                NotResource: "arn:aws:ec2:*:*:instance/*"
              - Effect: Allow
                Action: ec2:CreateTags
                Resource: "*"
                Condition: {StringEquals: {"ec2:CreateAction": RunInstances}}
              - Effect: Allow
                Action: [ec2:CreateTags, ec2:TerminateInstances]
                Resource: "arn:aws:ec2:*:*:instance/*"
                Condition: {StringEquals: {"aws:ResourceTag/ray-cluster-name": {Ref: Cluster}}}
  WorkerProfile:
    Type: AWS::IAM::InstanceProfile
    Properties: {InstanceProfileName: blursweep-worker, Roles: [{Ref: WorkerRole}]}
  HeadProfile:
    Type: AWS::IAM::InstanceProfile
    Properties: {InstanceProfileName: blursweep-head, Roles: [{Ref: HeadRole}]}
