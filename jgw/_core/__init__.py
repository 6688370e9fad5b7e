"""What the five methods share. Nothing here knows of graphs, and none of it is public."""
