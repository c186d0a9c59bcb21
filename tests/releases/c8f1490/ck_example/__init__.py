"""An example plugin: the module ``deadline``, its action, and the transport ``wrapper``."""
