from ttft_exporter.cli import main

main(prog_name="ttft")
