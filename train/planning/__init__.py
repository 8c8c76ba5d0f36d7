"""From presets, files and flags to a request, and from that, the data and the device to a plan."""
