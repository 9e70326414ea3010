/* Containers' names, from cgroups' paths and from made-up files of their runtimes. */
#include "unit.h"

#include "container_files.h"
#include "fileio.h"
#include "formatted.h"

#include <ftw.h>
#include <string.h>
#include <sys/stat.h>

#define HALF "0123456789abcdef0123456789abcdef"
#define ID HALF HALF
#define UID "0f3c8a52-7d1e-4c55-9a10-5b2f6e9d4c71"
#define POD "/kubepods.slice/kubepods-burstable-pod0f3c8a52_7d1e_4c55_9a10_5b2f6e9d4c71.slice"
#define KUBERNETES \
	"\"io.kubernetes.container.name\":\"app\",\"io.kubernetes.pod.name\":\"orders\",\"io.kubernetes.pod.namespace\":\"shop\""

static void test_a_path_gives_the_unit_and_the_id(void **state)
{
	static const char *const cases[][3] = {
		{"/", "", ""},
		{"/system.slice/nginx.service/workers", "nginx.service", ""},
		{"/system.slice/docker-" ID ".scope", "docker-" ID ".scope", ID},
		{"/docker/" ID, "", ID},
		{"/kubepods/burstable/pod" UID "/" ID, "", ID},
		{"/system.slice/containerd.service/kubepods-pod1.slice:cri-containerd:" ID,
		 "containerd.service", ID},
		{POD "/crio-" ID ".scope/container", "crio-" ID ".scope", ID},
		{POD "/crio-conmon-" ID ".scope", "crio-conmon-" ID ".scope", ""},
		{"/../../libpod-" ID ".scope", "libpod-" ID ".scope", ID},
		{"/lxc.payload.web/system.slice/cron.service", "cron.service", "web"},
		{"/lxc/101/ns", "", "101"},
		{"/lxc.monitor.web", "", ""},
		{"/system.slice/runc-web.scope", "runc-web.scope", "web"},
		{"/a" ID, "", ""},
	};
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct cgroup_names names = cgroup_names((struct recorded_cgroup){cases[i][0]});
		assert_string_equal(names.unit, cases[i][1]);
		assert_string_equal(names.container.id, cases[i][2]);
	}
}

static void test_a_container_answers_to_each_of_its_names(void **state)
{
	struct place_names place = {"shop.service", ID, "app", "orders", "shop"};
	static const char *const own[] = {"shop",	  "shop.service", "0123",
					  "0123456789AB", (ID),		  "app",
					  "orders",	  "shop/orders",  "shop/orders/app"};
	static const char *const others[] = {"",   "012",   "1234",	"sho",
					     "ap", "order", "shop/app", "other/orders"};
	for (size_t i = 0; i < ARRAY_SIZE(own); i++)
		assert_true(place_is_called(place, own[i]));
	for (size_t i = 0; i < ARRAY_SIZE(others); i++)
		assert_false(place_is_called(place, others[i]));
}

static int remove_one(const char *path, const struct stat *status, int type, struct FTW *walk)
{
	return remove(path);
}

/* A file without text is a pipe. */
static void put(const char *root, const char *path, const char *text)
{
	struct formatted whole = formatted("%s%s", root, path);
	assert_int_equal(
		make_folders(
			formatted("%.*s", (int)(strrchr(whole.text, '/') - whole.text), whole.text)
				.text,
			0700),
		0);
	assert_int_equal(text ? replace_file(AT_FDCWD, whole.text, text, strlen(text), 0600)
			      : mkfifo(whole.text, 0600),
			 0);
}

static void test_each_runtimes_file_gives_the_names(void **state)
{
	static const struct {
		const char *cgroup, *path, *text, *names;
	} cases[] = {
		{"/" ID, "/var/log/containers/orders_shop_my-app-" ID ".log", "",
		 "shop/orders/my-app"},
		{POD "/" ID, "/var/log/pods/shop_orders_" UID, "", "shop/orders"},
		{"/" ID, "/run/containers/storage/overlay-containers/" ID "/userdata/config.json",
		 "{\"annotations\":{" KUBERNETES "}}", "shop/orders/app"},
		{"/" ID, "/var/lib/docker/containers/" ID "/config.v2.json",
		 "{\"Name\":\"/k8s_app_orders\",\"Config\":{\"Labels\":{" KUBERNETES "}}}",
		 "shop/orders/app"},
		{"/" ID,
		 "/run/k3s/containerd/io.containerd.runtime.v2.task/default/" ID "/config.json",
		 "{\"annotations\":{\"nerdctl/name\":\"web\"}}", "web"},
		{"/user.slice/user-1000.slice/" ID,
		 "/home/u/.local/share/containers/storage/overlay-containers/containers.json",
		 "[{\"id\":\"x\",\"names\":[\"other\"]},{\"id\":\"" ID "\",\"names\":[\"mine\"]}]",
		 "mine"},
		/* These give nothing, so the start of its id has to do. */
		{"/user.slice/user-1000.slice/" ID,
		 "/home/u/.local/share/containers/storage/overlay-containers/containers.json", NULL,
		 "0123456789ab"},
		{"/" ID, "/var/lib/docker/containers/" ID "/config.v2.json", "{\"Name\":\"a\\nb\"}",
		 "0123456789ab"},
		{"/" ID, "/var/lib/docker/containers/" ID "/config.v2.json", "{\"Name\":\"/web",
		 "0123456789ab"},
		{"/" ID, "/var/log/containers/orders_shop-" ID ".log", "", "0123456789ab"},
	};
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		char root[] = "/tmp/lookback-test.XXXXXX";
		assert_non_null(mkdtemp(root));
		put(root, "/etc/passwd", "u:x:1000:1000::/home/u:/bin/sh\n");
		put(root, cases[i].path, cases[i].text);
		AUTO_CLOSE int root_fd = open(root, O_PATH | O_CLOEXEC);
		struct cgroup_names names = cgroup_names((struct recorded_cgroup){cases[i].cgroup});
		container_find_names(root_fd, cases[i].cgroup, &names.container);
		nftw(root, remove_one, 16, FTW_DEPTH | FTW_PHYS);
		struct container_text text = container_text(place_names_of(&names), true);
		assert_string_equal(text.text, cases[i].names);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_a_path_gives_the_unit_and_the_id),
		cmocka_unit_test(test_a_container_answers_to_each_of_its_names),
		cmocka_unit_test(test_each_runtimes_file_gives_the_names),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
