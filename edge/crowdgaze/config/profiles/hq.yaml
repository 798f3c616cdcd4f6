# High Quality Camera. Focus is set on the lens, and the lens decides view.field_of_view.
sensors: [imx477]
mode: [2028, 1520]   # the whole sensor, binned; 1332x990 and 2028x1080 are crops
bit_depth: 12
width: 832
