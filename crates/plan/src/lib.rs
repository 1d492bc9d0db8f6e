//! Internal to Sextant: scheduling, plans and the device interface.
