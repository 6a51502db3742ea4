"""A vLLM platform with no device, whose only job is to select the sleeping worker."""

from vllm.platforms.interface import Platform, PlatformEnum


class SleepingPlatform(Platform):
    _enum = PlatformEnum.OOT
    device_name = "cpu"
    device_type = "cpu"
    dispatch_key = "CPU"
    dist_backend = "gloo"

    @classmethod
    def import_kernels(cls):
        pass

    @classmethod
    def set_device(cls, device):
        pass

    @classmethod
    def is_pin_memory_available(cls):
        return False

    @classmethod
    def get_device_name(cls, device_id=0):
        return "sleeping worker"

    @classmethod
    def check_and_update_config(cls, vllm_config):
        vllm_config.parallel_config.worker_cls = (
            "transferring_worker.TransferringWorker"
            if vllm_config.kv_transfer_config
            else "sleeping_worker.SleepingWorker"
        )
