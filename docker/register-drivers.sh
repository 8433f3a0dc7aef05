#!/bin/sh
# Registers NVIDIA's driver with the loader of the GPU API named by $1 (opencl or vulkan). NVIDIA's
# container toolkit mounts the driver's libraries, but does not always tell the loaders about them.
set -eu

case $1 in
opencl)
    mkdir -p /etc/OpenCL/vendors
    echo libnvidia-opencl.so.1 >/etc/OpenCL/vendors/nvidia.icd
    ;;
vulkan)
    mkdir -p /etc/vulkan/icd.d
    echo '{"file_format_version":"1.0.0","ICD":{"library_path":"libGLX_nvidia.so.0","api_version":"1.3.0"}}' \
        >/etc/vulkan/icd.d/nvidia_icd.json
    # Without a display, the Vulkan driver initialises through EGL, so register that too.
    mkdir -p /usr/share/glvnd/egl_vendor.d
    echo '{"file_format_version":"1.0.0","ICD":{"library_path":"libEGL_nvidia.so.0"}}' \
        >/usr/share/glvnd/egl_vendor.d/10_nvidia.json
    ;;
esac
