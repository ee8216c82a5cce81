"""What is fitted: parameters, losses, features and the model that holds them."""
