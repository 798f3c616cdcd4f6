# Camera Module 3 and its NoIR version, for which libcamera picks the tuning by itself.
sensors: [imx708, imx708_noir]
mode: [2304, 1296]   # the whole sensor, binned; 1536x864 is a crop of the middle
bit_depth: 10
width: 1024
field_of_view: 66
focus: 4             # metres; the lens is held there, since autofocus hunts as people pass
