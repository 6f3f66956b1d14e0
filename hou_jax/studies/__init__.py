"""Many fits at once, through the public interface."""
