"""The linear engines: models that follow from each fold's means and sums of products."""
