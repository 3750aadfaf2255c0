"""CEL as an API server has it. Only the evaluating process imports this."""
