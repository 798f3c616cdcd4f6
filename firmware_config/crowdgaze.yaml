# crowdgaze's config. Every key is optional: remove a key's "# " to set it. After a change, run
#     sudo systemctl restart crowdgaze && crowdgaze doctor
# Points are [x, y], as fractions of the picture from its top left. `crowdgaze preview` draws them for you.

## picamera, a USB camera (/dev/v4l/by-id/...), or an rtsp:// or http:// address.
source: picamera

## Degrees clockwise that make the picture upright: 90, 180 or 270.
# rotate: 90

## Only for a Pi camera, though a USB camera also takes width, height and fps.
# camera:
#   profile: auto        # or v2, v2-noir, module3, module3-wide, hq; only v2-noir has to be named
#   width: 1024          # pixels; the whole view is kept. More gives larger heads and fewer frames a second
#   fps: 10
#   longest_exposure: 20 # ms; longer gives a brighter night picture, and blurs walkers
#   focus: 4             # metres to the people; Module 3 only
#   mains: auto          # 50 or 60 (Hz), against flickering lamps; auto goes by the time zone
#   upside_down: false
#   number: 0            # which camera, on a Pi with two

## The lens, and how far it points down. Used for targets that are drawn as a line.
# view:
#   field_of_view: 66    # degrees across the picture
#   tilt: 20             # degrees below level

## For hours and days in reports. The default is the system's.
# timezone: Europe/London

## The oldest poses are deleted only to stay within disk_share, unless you also set an age.
# log:
#   path: /var/lib/crowdgaze/poses.db   # the service can write only in this folder
#   disk_share: 0.25
#   max_age_days: 90

## Where heads are ignored: screens, mirrors, a neighbour's door.
# masks:
#   - [[0, 0], [0.2, 0], [0.2, 0.3]]

## What people might look at. `crowdgaze report` counts passers and watchers for each.
# targets:
#   - name: window
#     zone: [[0.1, 0.4], [0.9, 0.4], [0.9, 1], [0.1, 1]]   # where heads count; default: everywhere
#     facing: 0          # of someone looking at it: 0 the camera, 90 the picture's right, 270 its left
#     tolerance: 45      # degrees to either side
#     door: entrance     # to count the watchers who then come in

## People are counted in and out as their heads cross the line.
# doors:
#   - name: entrance
#     line: [[0.4, 0.2], [0.4, 0.9]]
#     inside: [0.9, 0.5]

## Whoever stays in one of these areas is left out of the figures.
# staff:
#   - [[0.8, 0.1], [1, 0.1], [1, 0.4]]

## Nothing leaves this device unless you set this, as `sudo crowdgaze enrol` does.
# upload:
#   url: https://example.org/poses
#   proxy: http://proxy.example.org:3128
