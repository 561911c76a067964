export * from './image-folder.js';
