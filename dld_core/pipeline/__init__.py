"""The stages that run the method on a project and store its results, and the jobs that run them."""
