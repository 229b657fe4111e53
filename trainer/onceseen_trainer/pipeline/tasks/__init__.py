"""What differs between naming a photo, finding objects in it, and inspecting a part."""
