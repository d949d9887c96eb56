"""All that knows MLflow. Importing this first settles what MLflow reads as it is imported."""

import os

CALL_SECONDS = 20
# By default one call to a dead server blocks for four minutes. We retry on our own.
_DEFAULTS = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": str(CALL_SECONDS),
}
os.environ.update(_DEFAULTS | dict(os.environ))
