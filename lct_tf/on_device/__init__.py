"""Makes the TFLite files that train and score on a phone, and the scripts that call them."""
