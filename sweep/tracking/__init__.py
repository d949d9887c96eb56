"""All that knows MLflow. Only the driver writes to it."""
