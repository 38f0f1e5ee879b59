"""One module for each family of tasks in the training mix."""
