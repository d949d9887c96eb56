from fnmatch import fnmatch

import boto3
import numpy as np
import pytest
import yaml
from ray.autoscaler._private import commands
from ray.autoscaler._private.aws.node_provider import AWSNodeProvider
from ray.autoscaler._private.util import prepare_config, validate_config

from sweep.trials.ray.nodes import planned_nodes
from sweep.trials.resources import Node
from tests.support.commands import PROJECT, moto_server


def load(name):
    return yaml.safe_load((PROJECT / name).read_text())


@pytest.fixture(autouse=True)
def _in_the_project(monkeypatch, tmp_path):
    monkeypatch.chdir(PROJECT)
    monkeypatch.setenv("HOME", str(tmp_path))


@pytest.mark.parametrize("name", ["cluster.yaml", "cluster-local.yaml"])
def test_the_schema_passes_and_none_of_rays_defaults_creep_in(name):
    config = prepare_config(load(name))
    validate_config(config)
    assert config["auth_mode"] == "token"
    assert all((PROJECT / source).exists() for source in config["file_mounts"].values())
    scripts = " ".join(line for key in config if key.endswith("_commands") for line in config[key])
    assert not any(word in scripts for word in ("0.0.0.0", "ray-wheels", "anaconda"))
    assert all(f"{name}=" in scripts for name in ("RAY_ADDRESS", "SWEEP_DATA", "SWEEP_STORAGE"))


def test_rays_aws_provider_starts_and_ends_five_gpus_on_moto(monkeypatch):
    with moto_server() as aws:
        for name, value in aws.items():
            monkeypatch.setenv(name, value)
        boto3.client("cloudformation").create_stack(
            StackName="blursweep",
            TemplateBody=(PROJECT / "deploy/aws-roles.yaml").read_text(),
            Parameters=[{"ParameterKey": "Bucket", "ParameterValue": "lab"}],
            Capabilities=["CAPABILITY_NAMED_IAM"],
        )
        ec2 = boto3.resource("ec2")
        image = next(iter(ec2.images.all())).id
        text = (PROJECT / "cluster.yaml").read_text().replace("ami-YOUR-IMAGE", image)
        larger, config = (
            commands._bootstrap_config(yaml.safe_load(edited), no_config_cache=True)
            for edited in (text.replace("g5.2xlarge", "g5.12xlarge"), text)
        )
        assert planned_nodes(config) == [Node(8, 1, is_up=False, at_most=4)]
        assert planned_nodes(larger) == [Node(48, 4, is_up=False, at_most=4)]
        provider = AWSNodeProvider(config["provider"], config["cluster_name"])
        calls = set()
        for client in (provider.ec2.meta.client, provider.ec2_fail_fast.meta.client):
            client.meta.events.register("before-call", lambda model, **_: calls.add(model.name))
        for name, kind in config["available_node_types"].items():
            for _ in range(kind["max_workers"] or 1):
                provider.create_node(kind["node_config"], {"kind": name}, 1)

        instances = list(ec2.instances.all())
        profiles = sorted(i.iam_instance_profile["Arn"].rpartition("/")[2] for i in instances)
        assert profiles == ["blursweep-head"] + ["blursweep-worker"] * 4
        assert [i.instance_lifecycle for i in instances].count("spot") == 4
        (group,) = {group["GroupId"] for i in instances for group in i.security_groups}
        open_to_all = [rule for rule in ec2.SecurityGroup(group).ip_permissions if rule["IpRanges"]]
        assert [(rule["FromPort"], rule["ToPort"]) for rule in open_to_all] == [(22, 22)]
        provider.terminate_nodes(provider.non_terminated_nodes({}))
        assert {instance.state["Name"] for instance in ec2.instances.all()} == {"terminated"}

    role = load("deploy/aws-roles.yaml")["Resources"]["HeadRole"]["Properties"]
    rules = role["Policies"][0]["PolicyDocument"]["Statement"]
    allowed = [action for rule in rules for action in np.ravel(rule["Action"])]
    assert {"RunInstances", "TerminateInstances"} <= calls
    assert all(any(fnmatch(f"ec2:{call}", action) for action in allowed) for call in calls)
    assert all({"Key": "ray-cluster-name", "Value": "blursweep"} in i.tags for i in instances)
    assert all("Condition" in rule for rule in rules if "instance/" in str(rule.get("Resource")))
