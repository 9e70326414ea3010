// Sleeps in a member function, by way of the C++ library.
#include <chrono>
#include <thread>

namespace shop
{
struct Cart {
	__attribute__((noipa)) int total(int ms) const
	{
		std::this_thread::sleep_for(std::chrono::milliseconds(ms));
		return ms;
	}
};
} // namespace shop

int main()
{
	return shop::Cart().total(300) != 300;
}
