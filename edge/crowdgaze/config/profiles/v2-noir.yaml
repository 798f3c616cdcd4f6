# Camera Module 2 NoIR. It reports the same sensor as the v2, so the config has to name this profile.
sensors: []
mode: [1640, 1232]   # the whole sensor, binned
bit_depth: 10
width: 820
field_of_view: 62
tuning: imx219_noir.json   # white balance for a sensor with no infrared filter
