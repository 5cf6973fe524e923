"""The reader for each suffix."""

NETCDF_SUFFIXES = (".nc", ".nc4", ".cdf", ".netcdf")
TIFF_SUFFIXES = (".tif", ".tiff", ".tf8", ".btf", ".lsm", ".stk")
_SUFFIXES = {
    "matlab": (".mat",),
    "numpy_files": (".npy", ".npz"),
    "netcdf": NETCDF_SUFFIXES,
    "hdf5": (".h5", ".hdf5", ".hdf", ".he5"),
    "pictures": (*TIFF_SUFFIXES, ".png", ".jpg", ".jpeg", ".bmp", ".pgm", ".ppm"),
    "microscopes": (".nd2", ".czi", ".lif"),
    "video": (".gif", ".mp4", ".avi", ".mov", ".mkv", ".webm"),
    "meshes": (".pvd", ".xdmf", ".xmf", ".vtk", ".vti", ".vtr", ".vts", ".vtu"),
    "tables": (".csv", ".tsv", ".txt", ".dat", ".tab", ".lvm", ".tec", ".vec", ".xlsx", ".xlsm"),
}
READERS = {suffix: reader for reader, suffixes in _SUFFIXES.items() for suffix in suffixes}
