"""Plan, trials on Ray Tune, choice, test, MLflow and the report."""
