"""Cases: importing, editing and harvesting them."""
