"""What a model is like: responses, poles, zeros and modes, with their errors."""
