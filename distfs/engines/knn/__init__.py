"""The k-NN engine: exact neighbours for a whole batch of candidates, in linear memory."""
