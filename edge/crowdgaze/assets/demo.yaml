# The demo clip's scene: a display hangs below the camera, and four of seven people look at it.
view: {field_of_view: 50, tilt: 17}
targets:
  - name: display
    facing: 0
    tolerance: 30
