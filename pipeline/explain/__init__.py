"""Why a score is high: the reasons in an alert's record, and the fuller answer of `explain`."""
