# Camera Module 3 Wide and its NoIR version. Heads are half the size that the standard lens gives.
sensors: [imx708_wide, imx708_wide_noir]
mode: [2304, 1296]   # the whole sensor, binned
bit_depth: 10
width: 1152
field_of_view: 102
focus: 2             # metres; the lens is held there, since autofocus hunts as people pass
