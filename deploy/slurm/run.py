"""Run a workflow on workers that Slurm starts. It needs dask-jobqueue and cryptography.

Start it on a login node, or as a job of its own, with the stream on a shared file system:

    python deploy/slurm/run.py workflow.toml --jobs 4 --queue compute --interface ib0

Other users can reach a cluster's nodes, so every connection is TLS, with keys made for this run.
"""

import argparse
import logging
import subprocess
import sys
from pathlib import Path

from dask_jobqueue import SLURMCluster
from distributed import Client

import daskmm


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("workflow", type=Path)
    parser.add_argument("--interface", required=True, help="the nodes' internal network")
    parser.add_argument("--jobs", type=int, default=2, help="Slurm jobs, each one worker")
    parser.add_argument("--cores", type=int, default=8)
    parser.add_argument("--memory", default="32GiB")
    parser.add_argument("--walltime", default="01:00:00")
    parser.add_argument("--queue")
    parser.add_argument("--print-script", action="store_true", help="show a job, and submit none")
    arguments = parser.parse_args()
    logging.basicConfig(level=logging.WARNING, format="%(message)s")
    logging.getLogger("daskmm").setLevel(logging.INFO)

    workflow = daskmm.Workflow.from_file(arguments.workflow)
    cluster = SLURMCluster(
        queue=arguments.queue,
        cores=arguments.cores,
        processes=1,
        memory=arguments.memory,
        walltime=arguments.walltime,
        interface=arguments.interface,
        security=True,
        # The keys reach the workers as files there, which only their owner can read.
        shared_temp_directory=str(arguments.workflow.absolute().parent),
        scheduler_options={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        worker_extra_args=["--no-dashboard", "--dashboard-address", "127.0.0.1:0"],
    )
    with cluster:
        if arguments.print_script:
            print(cluster.job_script())
            return
        cluster.scale(jobs=arguments.jobs)
        with Client(cluster) as client:
            client.wait_for_workers(1)
            record = daskmm.run(workflow)
    print(f"Learnt {record.rows:,} rows.")
    if record.batches:
        for store in workflow.stream, workflow.store:
            subprocess.run([Path(sys.executable).with_name("daskmm"), "compact", store], check=True)


if __name__ == "__main__":
    main()
