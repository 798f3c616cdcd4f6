# The demo clip's scene: a display hangs below the camera, and four of seven people look at it.
view: {field_of_view: 50, tilt: 17}
doors:
  - name: way in
    line: [[0.14, 0.2], [0.14, 0.55]]
    inside: [0, 0.5]
targets:
  - name: display
    facing: 0
    tolerance: 30
    door: way in
