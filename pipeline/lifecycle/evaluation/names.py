"""What the metrics are called in print."""

METRICS = {
    "pr_auc": "PR-AUC",
    "minority_f1": "minority F1",
    "precision_at_budget": "precision at budget",
    "recall_at_budget": "recall at budget",
    "calibration_error": "calibration error",
    "micro_f1": "micro-F1",
    "money_caught": "fraud money caught",
    "money_missed": "fraud money missed",
    "money_at_budget": "fraud money caught at budget",
    "map": "MAP",
    "mrr": "MRR",
}
