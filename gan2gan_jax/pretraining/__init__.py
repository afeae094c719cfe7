"""Making the shipped prior from generated pictures and simulated noise."""
