"""Fine-tuning the one encoder to classify cells."""
