"""Where the samples are: in memory, in a stream, or in partitions."""
