"""OUTPUTS: the result, and the ways that it is told. mlflow/ is all that knows MLflow."""
