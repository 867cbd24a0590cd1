"""What a score depends on: the table, its folds, its samples and its feature groups."""
