# Sourced by the other scripts: finds the adapters that the tests run shaders on, or installs Mesa's.

VULKAN_PACKAGES="mesa-vulkan-drivers libvulkan1"
OPENGL_PACKAGES="libegl1 libegl-mesa0 libgl1-mesa-dri"
MESA_VERSION=26.2
DAWN_VERSION=0.6.2

backends() {
    python -c 'import scrygpu; print(*sorted({a.backend for a in scrygpu.devices()}))'
}

apt_install() {
    local apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq)
    command -v apt-get >/dev/null || return
    if [[ $EUID -ne 0 ]]; then
        command -v sudo >/dev/null || return
        apt=(sudo "${apt[@]}")
    fi
    echo "Installing $*"
    # One unreachable source fails the update, but need not fail the install.
    "${apt[@]}" update || true
    "${apt[@]}" install --yes --no-install-recommends "$@" >/dev/null
}

# Makes a current Mesa's software driver, from conda-forge, the only Vulkan driver.
use_new_mesa() {
    local mesa=$PWD/build/mesa-$MESA_VERSION
    if [[ ! -e $mesa/complete ]]; then
        command -v micromamba >/dev/null || return
        micromamba create --quiet --yes --prefix "$mesa" --channel conda-forge \
            --override-channels "mesa-lavapipe=$MESA_VERSION" || return
        touch "$mesa/complete"
    fi
    VK_DRIVER_FILES=$(echo "$mesa"/share/vulkan/icd.d/lvp_icd*.json)
    export VK_DRIVER_FILES VK_ICD_FILENAMES=$VK_DRIVER_FILES
}

name_drivers() {
    if [[ $OSTYPE != linux* ]]; then
        echo "Install or update the GPU's driver: scrygpu needs Metal, Direct3D 12 or Vulkan."
        return
    fi
    echo "Install the GPU's Vulkan driver, or Mesa's software drivers:"
    echo "  Debian, Ubuntu  apt-get install $VULKAN_PACKAGES $OPENGL_PACKAGES"
    echo "  Fedora          dnf install mesa-vulkan-drivers vulkan-loader mesa-libEGL mesa-dri-drivers"
    echo "  Arch            pacman -S vulkan-swrast vulkan-icd-loader mesa"
}

ensure_adapters() {
    local found packages=""
    found=$(backends)
    if [[ $OSTYPE == linux* && $found != *Vulkan* ]]; then
        echo "There is no Vulkan adapter. Mesa's driver can run the real shaders in software."
        packages+=" $VULKAN_PACKAGES"
    fi
    if [[ $OSTYPE == linux* && $found != *OpenGL* ]]; then
        echo "There is no OpenGL adapter. The kernel tests use Mesa's as a second backend."
        packages+=" $OPENGL_PACKAGES"
    fi
    if [[ -n $packages ]]; then
        # Unquoted, so that each package is one argument.
        if apt_install $packages; then
            found=$(backends)
        elif [[ -n $found ]]; then
            name_drivers
        fi
    fi
    [[ -n $found ]] || die "No adapter was found, so the shaders cannot be tested. $(name_drivers)"
    echo "Shaders run on: $found"
}
