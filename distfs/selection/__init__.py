"""From a configuration and a dataset to a validated plan, and the plan's execution."""
