from fanhub._cli import main

main(prog_name="fanhub")
