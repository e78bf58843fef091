"""The objectives, the one refinement loop, and error bars."""
