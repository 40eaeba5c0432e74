/* Looks for the device with the functions of libc that open folders by themselves. */
#include <dirent.h>
#include <fcntl.h>
#include <ftw.h>
#include <glob.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

static int visit(const char* path, const struct stat* status, int kind, struct FTW* place) {
  (void)status;
  if (kind == FTW_SL) printf("nftw %s %s\n", path, path + place->base);
  return 0;
}

int main(void) {
  glob_t found;
  if (glob("/sys/*/infiniband/*/ports/?/state", 0, NULL, &found) != 0) return 1;
  for (size_t i = 0; i < found.gl_pathc; ++i) printf("glob %s\n", found.gl_pathv[i]);

  if (nftw("/sys/class/infiniband/", visit, 8, FTW_PHYS) != 0) return 2;

  DIR* folder = fdopendir(openat(open("/sys/class", O_RDONLY), "infiniband", O_RDONLY));
  if (folder == NULL) return 3;
  for (const struct dirent* entry; (entry = readdir(folder)) != NULL;) {
    if (entry->d_name[0] != '.') printf("openat %s\n", entry->d_name);
  }

  char path[PATH_MAX];
  printf("realpath %s\n", realpath("/sys/class/infiniband/uroce0/../..", path));
  printf("realpath %s\n", realpath("/sys/class/infiniband/..", path));
}
