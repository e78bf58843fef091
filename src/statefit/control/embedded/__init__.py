"""Controllers as C headers, for a microcontroller or a PLC."""
