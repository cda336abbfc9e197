"""Average effects and marginal means: functions of a model's predictions."""
