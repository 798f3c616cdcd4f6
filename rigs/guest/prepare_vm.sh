#!/bin/bash
# Installs crowdgaze, a kernel, and a virtual camera that shows the demo clip.
. "$(dirname "$0")/common.sh"

checking "with no camera, the install succeeds and the service waits for one"
installer >/dev/null
within 30 journal_has "no Pi camera was found"

DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends tiny-initramfs linux-image-amd64 &>/dev/null
mktirfs -o /boot/rig-initrd -m no -M no --include-modules=virtio_blk,crc32c_generic,ext4 "$(ls /lib/modules)"

# Raspberry Pi OS names its heap and opens it to the group video in the same way.
echo 'SUBSYSTEM=="dma_heap", GROUP="video", MODE="0660", SYMLINK+="dma_heap/vidbuf_cached"' \
    >/etc/udev/rules.d/60-dma-heap.rules

mkdir -p /srv/frames /usr/share/libcamera/pipeline/virtual
/opt/crowdgaze/current/bin/python - $CLONE/edge/crowdgaze/assets/demo.mp4 <<'END'
import sys, cv2
video = cv2.VideoCapture(sys.argv[1])
for index in range(80):
    image = video.read()[1]
    if index >= 44 and index % 3 == 0:  # few, since libcamera keeps them in the service's memory
        cv2.imwrite(f"/srv/frames/{index:04}.jpg", image)
END
cat >/usr/share/libcamera/pipeline/virtual/virtual.yaml <<END
"Virtual0":
  supported_formats: [{width: 832, height: 624, frame_rates: [10]}]
  frames: {path: /srv/frames}
  location: CameraLocationExternal
  model: virtual
END
finish
