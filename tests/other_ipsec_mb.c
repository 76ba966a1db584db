/* Preloaded into the daemon, this makes libipsec-mb claim a version that does not exist. */
unsigned imb_get_version(void);

unsigned imb_get_version(void)
{
    return 0x10f00;
}
