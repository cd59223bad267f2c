"""Small inputs of the text formats."""

BOHR = 0.529177210544
WATER = "O 0 0 0\nH 0.96 0 0\nH -0.24 0.93 0\n"


def xyz(*comments, atoms=WATER):
    return "".join(f"{atoms.count(chr(10))}\n{comment}\n{atoms}" for comment in comments)


def dump(columns="id element x y z", rows="1 O 0 0 0\n2 H 1 0 0\n", box=None, step=0):
    box = box or "pp pp pp\n0 5\n0 5\n0 5"
    return (
        f"ITEM: TIMESTEP\n{step}\nITEM: NUMBER OF ATOMS\n{rows.count(chr(10))}\n"
        f"ITEM: BOX BOUNDS {box}\nITEM: ATOMS {columns}\n{rows}"
    )


def lammps_data(atoms="Atoms # atomic\n\n2 2 1 0 0\n1 1 0 0 0\n", before="", title="t"):
    box = "0 5 xlo xhi\n0 5 ylo yhi\n0 5 zlo zhi"
    return f"{title}\n\n2 atoms\n2 atom types\n\n{box}\n\n{before}\n{atoms}"


def pdb_atom(name, x=0.0, residue="LIG", location=" ", occupancy=1.0, element="", y=0.0, z=0.0):
    return (
        f"HETATM    1 {name:4}{location}{residue:>3} A   1    {x:8.3f}{y:8.3f}{z:8.3f}"
        f"{occupancy:6.2f}  0.00          {element:>2}\n"
    )


def cryst1(lengths=(5, 5, 5), angles=(90, 90, 90), group="P 1"):
    numbers = "".join(f"{a:9.3f}" for a in lengths) + "".join(f"{a:7.2f}" for a in angles)
    return f"CRYST1{numbers} {group:11}   1\n"


def gro(names=("OW", "HW1"), residue="SOL", decimals=3, box="0.5 0.5 0.5"):
    number = f"{{:{decimals + 5}.{decimals}f}}".format
    rows = [
        f"    1{residue:<5}{name:>5}    1{number(0.1 * i)}{number(0)}{number(0)}\n"
        for i, name in enumerate(names)
    ]
    return f"title\n{len(rows)}\n{''.join(rows)}{box}\n"


N2P2 = (
    "begin\nlattice 9 0 0\nlattice 0 9 0\nlattice 0 0 9\natom 1 2 3 O 0 0 4 5 6\nenergy -7\nend\n"
)
POSCAR = "a title\n1.0\n4 0 0\n0 4 0\n0 0 4\nNa Cl\n1 1\nDirect\n0 0 0\n0.5 0.5 0.5\n"
