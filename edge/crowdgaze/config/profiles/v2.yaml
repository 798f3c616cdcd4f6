# Camera Module 2. Its lens is turned by hand, so it has no focus setting.
sensors: [imx219]
mode: [1640, 1232]   # the whole sensor, binned; 640x480 and 1920x1080 are crops of the middle
bit_depth: 10
width: 820
field_of_view: 62
