"""A long run under churn and failures, in which every subscriber checks every record."""
