"""Binary formats. Each module has `channels`, as `statefit.io.formats.channels.Format` describes."""
