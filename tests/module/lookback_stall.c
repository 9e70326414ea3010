// SPDX-License-Identifier: GPL-2.0 OR MIT
/* Stalls a test guest's kernel for as many milliseconds as are written to one of its parameters. */
#include <linux/bpf.h>
#include <linux/delay.h>
#include <linux/interrupt.h>
#include <linux/module.h>
#include <linux/mutex.h>

/* A raw one, since under PREEMPT_RT any other leaves interrupts and preemption on. */
static DEFINE_RAW_SPINLOCK(spinlock);
static DEFINE_MUTEX(mutex);
static unsigned int tasklet_ms;

/* mdelay() goes by a calibration, which emulation spoils. */
static __always_inline void spin(unsigned int ms)
{
	u64 end_ns = ktime_get_ns() + ms * NSEC_PER_MSEC;
	while (ktime_get_ns() < end_ns)
		cpu_relax();
}

static noinline void guilty_irqoff(unsigned int ms)
{
	unsigned long flags;
	raw_spin_lock_irqsave(&spinlock, flags);
	spin(ms);
	raw_spin_unlock_irqrestore(&spinlock, flags);
	/* Keeps the last call from becoming a jump, which would leave no frame. */
	barrier();
}

static noinline void guilty_preemptoff(unsigned int ms)
{
	raw_spin_lock(&spinlock);
	spin(ms);
	raw_spin_unlock(&spinlock);
	barrier();
}

/* Callers come in pairs. The first one's time begins only when the second has come. */
static noinline void guilty_mutex(unsigned int ms)
{
	static atomic_t callers;
	atomic_inc(&callers);
	mutex_lock(&mutex);
	while (atomic_read(&callers) % 2)
		msleep(50);
	msleep(ms);
	mutex_unlock(&mutex);
	barrier();
}

static void run_tasklet(struct tasklet_struct *unused)
{
	spin(tasklet_ms);
}

static DECLARE_TASKLET(tasklet, run_tasklet);

static noinline void guilty_softirq(unsigned int ms)
{
	tasklet_ms = ms;
	local_bh_disable();
	tasklet_schedule(&tasklet);
	local_bh_enable();
}

static noinline void guilty_hang(unsigned int ms)
{
	local_irq_disable();
	pr_emerg("lookback_stall: hanging for good\n");
	for (;;)
		cpu_relax();
}

static noinline void guilty_warning(unsigned int ms)
{
	WARN_ON(ms);
}

/* Writers of a module's parameters take turns, and ours must be able to meet. */
static int stall(const char *text, const struct kernel_param *parameter)
{
	unsigned int ms;
	if (kstrtouint(text, 10, &ms) || ms > 10000)
		return -EINVAL;
	kernel_param_unlock(THIS_MODULE);
	((void (*)(unsigned int))parameter->arg)(ms);
	kernel_param_lock(THIS_MODULE);
	return 0;
}

static const struct kernel_param_ops operations = {.set = stall};
module_param_cb(irqoff, &operations, guilty_irqoff, 0200);
module_param_cb(preemptoff, &operations, guilty_preemptoff, 0200);
module_param_cb(hang, &operations, guilty_hang, 0200);
module_param_cb(mutex, &operations, guilty_mutex, 0200);
module_param_cb(softirq, &operations, guilty_softirq, 0200);
module_param_cb(warn, &operations, guilty_warning, 0200);

/* Marks a pinned BPF program as under way on every CPU, so that the kernel skips all its runs. */
static int skip_program(const char *path, const struct kernel_param *parameter)
{
	struct bpf_prog *program = bpf_prog_get_type_path(path, BPF_PROG_TYPE_TRACING);
	int cpu;
	if (IS_ERR(program))
		return PTR_ERR(program);
	for_each_possible_cpu(cpu)++ *per_cpu_ptr(program->active, cpu);
	bpf_prog_put(program);
	return 0;
}

static const struct kernel_param_ops skip_operations = {.set = skip_program};
module_param_cb(skip_program, &skip_operations, NULL, 0200);

MODULE_DESCRIPTION("Planted stalls for lookback's tests");
MODULE_LICENSE("Dual MIT/GPL");
